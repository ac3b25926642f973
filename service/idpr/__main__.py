from idpr.cli import main

main()
