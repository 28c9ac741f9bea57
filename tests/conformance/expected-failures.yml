client:
  # A server cannot ask a person anything in the middle of a call: we do not offer elicitation.
  - elicitation-sep1034-client-defaults
  # An extension that needs a company's identity provider, which client.py does not play.
  - auth/cross-app-access-complete-flow
  # Its authorization server names another issuer than the one asked, which the SDK refuses.
  - auth/2025-03-26-oauth-metadata-backcompat
