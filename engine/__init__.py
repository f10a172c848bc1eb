"""The Strategy interface, the broker and the event loop."""
