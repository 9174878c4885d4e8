from corestage.cli import main

main()
