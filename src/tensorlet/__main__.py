from tensorlet.cli.main import main

main()
