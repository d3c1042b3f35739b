from ontal_bench.cli import main

main()
