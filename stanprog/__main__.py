from stanprog.cli.main import main

raise SystemExit(main())
