# targets.mk: tests, lint, demo and benchmark.  docs/testing.md describes them.
#
# These targets install what they need before they build, so they must work while PGXS is still missing.

export PG_CONFIG

test:
	@test/support/packages build test
	@exec perl test/support/run_tests.pl

build/unit/%: test/unit/%.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) -lcmocka -lm -pthread -o $@

.PRECIOUS: test/unit/%.o
.PHONY: test
