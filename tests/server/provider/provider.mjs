// A real OpenID provider on loopback. Any password signs in, and a name such as "ada+staff" is in the group "staff".
import Provider from "oidc-provider";

const { port, keys, callbacks, secret } = JSON.parse(process.argv[2]);
const groupsOf = (name) => name.split("+").slice(1);
const machine = (id) => ({
  client_id: id,
  client_secret: secret,
  grant_types: ["client_credentials"],
  response_types: [],
});

const provider = new Provider(`http://localhost:${port}`, {
  jwks: { keys },
  cookies: { keys: [secret] },
  clients: [
    { client_id: "headrace", client_secret: secret, redirect_uris: callbacks },
    { client_id: "public", token_endpoint_auth_method: "none", redirect_uris: callbacks },
    ...["robot+staff", "robot+data+leads", "robot"].map(machine),
  ],
  pkce: { required: () => true },
  claims: { profile: ["preferred_username", "groups"] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, preferred_username: id.split("+")[0], groups: groupsOf(id) }),
  }),
  extraTokenClaims: (_, token) => ({ groups: groupsOf(token.accountId ?? token.clientId) }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, resource) => ({
        scope: "",
        audience: resource.replace("urn:", ""),
        accessTokenFormat: "jwt",
      }),
    },
  },
});
provider.listen(port, "127.0.0.1");
