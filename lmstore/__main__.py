from lmstore.cli.main import main

main()
