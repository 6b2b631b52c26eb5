from fractile.cli.app import main

main()
