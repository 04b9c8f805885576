from marginlearn.cli import main

main()
