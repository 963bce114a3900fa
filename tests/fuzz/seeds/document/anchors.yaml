base: &b {cores: 4, "on": [yes, 1.5e3]}
more:
  <<: *b
  text: |
    two
    lines
list:
  - {a: "x: y"}
  - *b
