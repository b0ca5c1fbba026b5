from crosswire.addon.cli.commands import main

main()
