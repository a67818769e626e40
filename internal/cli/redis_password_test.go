package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corral/corral/internal/testserver"
)

func TestPasswordFileIsReadAgain(t *testing.T) {
	redis, path := testserver.Redis(t), filepath.Join(t.TempDir(), "hunter2")
	t.Setenv(redisURLVariable, "redis://app@"+redis.Addr())
	t.Setenv(passwordFileVariable, path)
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantError := func(cause string) {
		t.Helper()
		_, err := (&redisFlags{prefix: "corral"}).open(t.Context())
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no path", err, cause)
		}
	}
	wantError(passwordFileVariable)
	invoke(t, "", "doctor", "--redis-password-file", path).expect(exitFailure, "--redis-password-file: ")
	write("\n")
	wantError("the password is empty")
	write(strings.Repeat("x", maxPasswordBytes+1))
	wantError("at most 64 KiB")

	redis.AddUser("app", "first", "~* +@all")
	write("first\n")
	store, err := (&redisFlags{prefix: "corral"}).open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	redis.AddUser("app", "second", "~* +@all")
	write("second\r\n")
	if killed := redis.Do("CLIENT", "KILL", "USER", "app"); killed == "0" {
		t.Fatal("the store had not signed in as the URL's user")
	}
	testserver.Await(t, "the new password to be used", func() bool {
		return strings.Contains(redis.Do("CLIENT", "LIST"), "user=app")
	})
}
