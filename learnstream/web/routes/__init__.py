"""The routes of the API, which work alike on either host."""
