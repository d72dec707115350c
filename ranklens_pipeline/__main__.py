from ranklens_pipeline.cli import main

raise SystemExit(main())
