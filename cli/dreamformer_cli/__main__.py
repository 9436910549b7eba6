from dreamformer_cli.app import main

main()
