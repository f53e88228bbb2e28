from facereel.cli import main

main(prog_name="facereel")
