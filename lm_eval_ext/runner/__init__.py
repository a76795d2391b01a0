"""Takes tasks to scores: it sends the prompts to a model, collects the replies and scores them."""
