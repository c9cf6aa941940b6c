from tests.streams.render.browsers import browser, context, desktop, paper, reader, screen  # noqa: F401
