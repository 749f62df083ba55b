from tfgate.cli.main import main

main()
