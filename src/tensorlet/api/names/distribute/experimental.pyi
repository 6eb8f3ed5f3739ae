from tensorlet.transforms.distribute.contexts import ValueContext as ValueContext
