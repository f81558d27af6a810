from pcrobust.cli.main import main

main(prog_name="pcrobust")
