from regrade.cli import main

main(prog_name="regrade")
