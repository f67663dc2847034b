"""The dashboard: a Gradio app, with the routes and event streams that its pages use."""
