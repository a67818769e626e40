// Package e2e tests Corral through its public API, on real servers.
//
// The tests assert counts and order, which hold on a busy machine too. They only
// log the times that they measure (see go test -v): the root package's tests bound
// those on fake time.
package e2e

import (
	"flag"
	"os"
	"testing"

	"github.com/corral/corral/internal/cli"
	"github.com/corral/corral/internal/testserver"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(remoteStoreVariable); url != "" {
		serveRemoteNode(url)
		return
	}
	if settings := os.Getenv(serviceVariable); settings != "" {
		serveService(settings)
		return
	}
	if os.Getenv(commandVariable) != "" {
		os.Exit(cli.Main())
	}
	// The parallel tests mostly wait, so more of them fit than there are cores.
	// A -parallel flag still overrides this.
	must(flag.Set("test.parallel", "6"))
	testserver.RunWithoutLeaks(m)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
