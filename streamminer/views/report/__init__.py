"""One HTML page that needs no network and runs no script. `page.render` makes it."""
