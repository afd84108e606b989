from swarmboard.cli import main

main(prog_name="swarmboard")
