"""Graph algorithms on a model: reachability, strongly connected components and end components."""
