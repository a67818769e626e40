package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A drill on Redis runs its own program, which here is the test binary.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "drill" {
		os.Exit(Main())
	}
}

func TestDrillPrintsTablesAndWritesFiles(t *testing.T) {
	t.Setenv(redisURLVariable, "")
	page, picture := filepath.Join(t.TempDir(), "drill.html"), filepath.Join(t.TempDir(), "drill.svg")
	invoke(t, "", "drill", "breakdown", "--clients", "5", "--html", page, "--svg", picture).
		expect(exitOK, "5 clients", "4 nodes", "A hot product vanishes", "polling-lock", "█", "Summary", "→ 1 queries")
	for _, path := range []string{page, picture} {
		if content, err := os.ReadFile(path); !strings.Contains(string(content), "polling-lock") {
			t.Errorf("%s has no chart: %v", path, err)
		}
	}
}

func TestDrillJSON(t *testing.T) {
	t.Setenv(redisURLVariable, "")
	var rows []map[string]any
	invoke(t, "", "drill", "stale-write", "breakdown", "stale-write", "--clients", "5", "--json").expect(exitOK).decode(&rows)
	if len(rows) != 7 {
		t.Fatalf("%d rows, want 3 and 4", len(rows))
	}
	for _, row := range rows {
		for field := range strings.FieldsSeq("scenario strategy origin_loads peak_loads reads in_time errors slow_reads p50_ms p99_ms max_ms") {
			if row[field] == nil {
				t.Errorf("no %s in %v", field, row)
			}
		}
		if (row["stale_reads"] != nil) != (row["scenario"] == "stale-write") {
			t.Errorf("stale_reads belongs to stale-write alone: %v", row)
		}
	}
}

func TestDrillRefusesWhatItCannotDo(t *testing.T) {
	t.Setenv(redisURLVariable, "")
	invoke(t, "", "drill", "break\x1bdown").expect(exitUsage, "no scenario is called", "stale-write")
	invoke(t, "", "drill", "--nodes", "0").expect(exitUsage, "--nodes is 0")
	invoke(t, "", "drill", "--clients", "2001").expect(exitUsage, "from 1 to 2000")
	invoke(t, "", "drill", "--db", "mysql://u:hunter2@127.0.0.1").expect(exitUsage, "postgres://")
	invoke(t, "", "drill", "--db", "postgres://u:%hunter2@127.0.0.1").expect(exitUsage, "not valid")
	invoke(t, "", "drill", "--redis", "redis://u:%hunter2@127.0.0.1").expect(exitUsage, "malformed URL")
	invoke(t, "", "drill", "--html", filepath.Join(t.TempDir(), "missing", "drill.html")).expect(exitUsage, "no such directory")
	invoke(t, "", "drill", "--svg", t.TempDir()).expect(exitUsage, "is a directory")
	invoke(t, "", "drill", "--sweep").expect(exitUsage, "corral drill overload --sweep")
	invoke(t, "", "drill", "overload", "--sweep", "--clients", "5").expect(exitUsage, "neither --html nor --clients")
	invoke(t, "", "drill", "holder-crash", "--nodes", "1").expect(exitFailure, "needs at least 2")
}
