from tapewalk.cli.main import main

main()
