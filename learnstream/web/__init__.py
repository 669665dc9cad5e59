"""The HTTP gateway, the class page and the demo."""
