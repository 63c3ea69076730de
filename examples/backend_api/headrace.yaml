services:
  backend:
    type: oauth2
    grant: password
    token_url: $(token_url)
    client_id: $(client_id)
    client_secret: $(client_secret)
    username: $(username)
    password: $(password)
