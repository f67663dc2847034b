"""Views that are still made of Gradio's components, and the addresses at which they are shown."""

HOSTED = {
    "schedule": ("today/schedule", "Schedule", 10),
    "commitments": ("today/commitments", "Commitments", 20),
    "memory": ("memory/facts", "Facts", 11),
    "profile": ("memory/profile", "Profile", 21),
    "timeline": ("memory/topics", "Topics", 41),
    "shelf": ("memory/shelf", "Shelf", 51),
    "importing": ("memory/import", "Import", 90),
    "workspace": ("files/workspace", "Workspace", 10),
    "graph": ("settings/graph", "Graph", 75),
}
