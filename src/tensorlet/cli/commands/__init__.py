"""One module for each command. Each imports the runtime only when it runs, so that help is quick."""
