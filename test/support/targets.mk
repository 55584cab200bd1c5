# targets.mk: tests, lint, demo and benchmark.  docs/testing.md describes them.

build/unit/%: test/unit/%.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) -lcmocka -lm -pthread -o $@

.PRECIOUS: test/unit/%.o
