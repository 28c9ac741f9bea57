from steadrun.cli.main import main

main()
