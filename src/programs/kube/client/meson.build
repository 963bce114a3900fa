client_sources = files(
  'api.c',
  'credentials.c',
  'exchange.c',
  'http.c',
  'listener.c',
  'mutual_tls.c',
  'watch.c',
)
