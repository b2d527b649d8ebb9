from streamminer.cli.main import run

run()
