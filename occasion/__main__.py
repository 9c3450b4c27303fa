from occasion.cli import main

main(prog_name="occasion")
