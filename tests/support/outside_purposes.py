PURPOSES = {"vision": ("You write down what an image shows", "A plain picture.")}
