"""The placement rules of docs/concepts.md as a brute-force search. It shares no code or method with src/solver."""
