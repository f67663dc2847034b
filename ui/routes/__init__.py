"""One module a group of HTTP routes, each with `add(app, agent)`. A module may also have:

- `lifespan(agent)`, an async context manager that is held while serving;
- `OWN_SECRET`, the paths that check a secret of their own in place of the owner's token;
- `wrap(app, agent)`, ASGI middleware that stands outside the guard;
- `frames(agent)`, the other origins that the dashboard may show in a frame.
"""
