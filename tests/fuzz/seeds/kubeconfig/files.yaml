current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {server: "https://127.0.0.1:6443/", tls-server-name: api.test, certificate-authority-data: Y2E=}}]
users: [{name: u, user: {tokenFile: token, client-certificate: c.pem, client-key-data: a2V5}}]
%% token
abc
%% 
any other file
