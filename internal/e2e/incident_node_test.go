package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store/redisstore"
)

const (
	// serviceVariable makes the test binary a service, and holds its serviceConfig.
	serviceVariable = "CORRAL_E2E_SERVICE"
	serviceKeys     = 20
	// A serviceTTL is short enough to wait out, and far longer than the time between a hot key's writes.
	serviceTTL = 1500 * time.Millisecond
)

type serviceConfig struct{ Redis, TokenFile, Database string }

// A serviceState is a service's answer to every command.
type serviceState struct {
	Stats corral.Stats
	// Versions has the latest that each key was read at, and Rounds counts the reads of all keys.
	Versions [serviceKeys]int
	Rounds   int
	// Failure is the error of a read that failed.
	Failure string
}

// serveService makes this process a node that reads all its keys over and over. Each number on
// its input is answered with its state. One that is not negative is a key to invalidate first.
func serveService(settings string) {
	var c serviceConfig
	must(json.Unmarshal([]byte(settings), &c))
	ctx := context.Background()
	store, err := redisstore.Open(ctx, c.Redis, patient, redisstore.WithCredentials(func(context.Context) (string, string, error) {
		token, err := os.ReadFile(c.TokenFile)
		return "app", string(token), err
	}))
	must(err)
	cache, err := corral.New(config{
		Name: "product", TTL: serviceTTL, Timeout: time.Minute, Store: store, Logger: slog.New(slog.DiscardHandler),
		Load: func(_ context.Context, id int) (p product, err error) {
			response, err := http.Get(c.Database + "/" + strconv.Itoa(id))
			if err != nil {
				return p, err
			}
			defer response.Body.Close()
			err = json.NewDecoder(response.Body).Decode(&p)
			return p, err
		},
	})
	must(err)

	var mu sync.Mutex
	var state serviceState
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			for id := range serviceKeys {
				p, err := cache.Get(ctx, id)
				mu.Lock()
				if state.Versions[id] = p.Version; err != nil {
					state.Failure = err.Error()
				}
				state.Rounds += (id + 1) / serviceKeys
				mu.Unlock()
			}
		}
	}()
	for input, output, id := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout), 0; input.Decode(&id) == nil; {
		if id >= 0 {
			_ = cache.Invalidate(ctx, id) // while Redis is away it is queued
		}
		mu.Lock()
		state.Stats = cache.Stats()
		must(output.Encode(state))
		mu.Unlock()
	}
}

// A service is the test's handle on such a process.
type service struct {
	t    *testing.T
	name string // as top shows it

	mu     sync.Mutex
	input  io.Writer
	output *json.Decoder
}

func startService(t *testing.T, c serviceConfig) *service {
	t.Helper()
	settings, err := json.Marshal(c)
	check(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), serviceVariable+"="+string(settings)), os.Stderr
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	testserver.Spawn(t, cmd)
	host, _ := os.Hostname()
	return &service{t: t, name: fmt.Sprintf("%s:%d", host, cmd.Process.Pid), input: input, output: json.NewDecoder(output)}
}

func (s *service) state() serviceState { return s.invalidate(-1) }

func (s *service) invalidate(id int) (state serviceState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintln(s.input, id)
	if err := s.output.Decode(&state); err != nil {
		s.t.Errorf("%s did not answer: %v", s.name, err)
	}
	return state
}

// serve lets other processes load from db. It returns the URL.
func (db *database) serve(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.URL.Path[1:])
		p, _ := db.load(r.Context(), id)
		json.NewEncoder(w).Encode(p)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// every calls work at intervals, until stop has returned.
func every(t *testing.T, interval time.Duration, work func()) (stop func()) {
	var stopped atomic.Bool
	wait := inBackground(func() {
		for ticks := time.Tick(interval); !stopped.Load(); <-ticks {
			work()
		}
	})
	stop = func() { stopped.Store(true); wait() }
	t.Cleanup(stop)
	return stop
}
