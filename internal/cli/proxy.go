package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/corral/corral"
	"github.com/corral/corral/httpcache"
	"github.com/corral/corral/internal/proxy"
)

const adminTokenVariable = "CORRAL_ADMIN_TOKEN"

type proxyFlags struct {
	accessLog, accessLogFormat string
	listen, admin              string
	upstreams                  []string
	routeTimes                 map[string]*[]string // by flag
	maxMemory, maxBody         byteSize
	origin                     corral.OriginConfig
	config                     proxy.Config
	redis                      *redisFlags
}

func newProxyCommand() *cobra.Command { return new(proxyFlags).command() }

func (f *proxyFlags) command() *cobra.Command {
	f.maxMemory, f.maxBody = httpcache.DefaultMaxBytes, httpcache.DefaultMaxBodyBytes
	cmd := &cobra.Command{
		Use:   "proxy --listen ADDR --upstream URL",
		Short: "Protect an HTTP service with a caching reverse proxy",
		Long: `Runs a shared HTTP cache in front of a service. Proxies that share a Redis send
the service one request for a URL, however many clients ask. Only responses that
the service marks cacheable are shared; everything else passes through.

The admin listener serves /metrics, /ready and /purge. Anywhere but on loopback
it needs a bearer token in $` + adminTokenVariable + `.

SIGHUP reloads the TLS certificate and reopens the access log.`,
		Example: `  corral proxy --listen :8080 --upstream http://127.0.0.1:3000
  corral proxy --listen :8080 --upstream http://app:3000 --redis redis://cache:6379 \
    --ttl /product/=60s --admin 127.0.0.1:9090`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.listen, "listen", "", "`address` to serve on, such as :8080")
	flags.StringArrayVar(&f.upstreams, "upstream", nil, "`URL` of the service, such as http://127.0.0.1:3000; repeat it to balance several")
	f.redis = addRedisFlags(cmd, "this process alone")
	flags.StringVar(&f.config.Cache.Name, "name", httpcache.DefaultName, "cache's name; services that share a Redis need different ones")
	flags.StringVar(&f.config.TLSCert, "tls-cert", "", "PEM `file` of the certificate chain, and perhaps its key; serves TLS and HTTP/2")
	flags.StringVar(&f.config.TLSKey, "tls-key", "", "PEM `file` of the certificate's key (default the certificate's file)")
	flags.StringVar(&f.admin, "admin", "", "`address` for metrics, readiness and purge (default off)")
	f.addCacheFlags(cmd)
	flags.StringArrayVar(&f.config.Pass, "pass", nil, "path `PREFIX` that skips the cache and its limits; repeatable")
	flags.StringVar(&f.config.Host, "host", "", "Host to send the service (default the client's, if that is a name)")
	flags.BoolVar(&f.config.TrustForwarded, "trust-forwarded", false, "pass on Forwarded and X-Forwarded-* from a load balancer")
	flags.StringVar(&f.accessLog, "access-log", "", "`file` that gets a line for each request, or - for standard output (default off)")
	flags.StringVar(&f.accessLogFormat, "access-log-format", "text", "`format` of the access log: text or json")
	flags.Var(&f.maxMemory, "max-memory", "bound on the process's memory, less an allowance for the runtime and each connection")
	flags.Var(&f.maxBody, "max-body", "largest body that is stored, up to 32 MiB")
	flags.IntVar(&f.origin.MaxLoads, "max-loads", 0, "most requests at once that may fill the cache (default adapts to the service)")
	flags.IntVar(&f.config.Cache.MaxPasses, "max-passes", 0, "most other requests at once, fills coming first (default no limit)")
	flags.IntVar(&f.config.MaxConns, "max-conns", 10_000, "most client connections, and most HTTP/2 streams")
	flags.DurationVar(&f.config.Cache.Timeout, "timeout", httpcache.DefaultTimeout, "limit on a request that may fill the cache")
	flags.DurationVar(&f.config.Stall, "stall", time.Minute, "how long a client may stall in the middle of a body")
	flags.DurationVar(&f.config.DrainDelay, "drain-delay", 5*time.Second, "with --admin, how long /ready fails after SIGTERM before the listener closes")
	flags.DurationVar(&f.config.Drain, "drain", 25*time.Second, "how long requests have to finish once the listener has closed")
	_ = cmd.MarkFlagRequired("listen")
	_ = cmd.MarkFlagRequired("upstream")
	refuseRepeats(cmd)
	return cmd
}

func (f *proxyFlags) run(cmd *cobra.Command) error {
	hangups, releaseSignals := catchProxySignals()
	defer releaseSignals()
	if err := f.complete(cmd); err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	f.config.Cache.Logger = logger
	publicAddress, adminAddress, err := f.addresses()
	if err != nil {
		return err
	}
	if f.redis.url() != "" {
		store, err := f.redis.open(cmd.Context())
		if err != nil {
			return err
		}
		defer store.Close()
		f.config.Cache.Store = store
	} else if f.redis.passwordFile != "" {
		return usagef("--%s needs --redis or $%s", passwordFileFlag, redisURLVariable)
	}
	p, err := proxy.New(f.config)
	if err != nil {
		return usageError{err}
	}
	defer p.Close()

	public, err := net.ListenTCP("tcp", publicAddress)
	if err != nil {
		return err
	}
	defer public.Close()
	var admin *net.TCPListener
	if adminAddress != nil {
		if admin, err = net.ListenTCP("tcp", adminAddress); err != nil {
			return err
		}
		logger.Info("admin listening", "address", admin.Addr())
	}
	logger.Info("proxy listening", "address", public.Addr(), "upstream", strings.Join(f.upstreams, " "), "tls", f.config.TLSCert != "", "redis", f.config.Cache.Store != nil)
	return f.serve(cmd.Context(), p, public, admin, hangups)
}

// complete checks the flags and finishes f.config from them.
func (f *proxyFlags) complete(cmd *cobra.Command) (err error) {
	c := &f.config
	for name, value := range map[string]int64{
		"max-memory": int64(f.maxMemory), "max-body": int64(f.maxBody),
		"max-loads": int64(f.origin.MaxLoads), "max-conns": int64(c.MaxConns), "max-passes": int64(c.Cache.MaxPasses),
		"timeout": int64(c.Cache.Timeout), "stall": int64(c.Stall), "drain": int64(c.Drain),
	} {
		if value <= 0 && cmd.Flags().Changed(name) {
			return usagef("--%s must be more than 0", name)
		}
	}
	if f.maxBody > min(f.maxMemory, httpcache.LargestBody) {
		return usagef("--max-body is %v, and can be no more than --max-memory or %v", &f.maxBody, new(byteSize(httpcache.LargestBody)))
	}
	if c.Upstreams, err = parseUpstreams(f.upstreams); err != nil {
		return err
	}
	if u, err := url.Parse("//" + c.Host); err != nil || u.Host != c.Host {
		return usagef("--host %q: want a name, such as example.com or example.com:8080", c.Host)
	}
	c.AdminToken = strings.TrimSpace(os.Getenv(adminTokenVariable))
	return cmp.Or(f.completeCache(), f.checkServer(cmd), f.completeAccessLog(cmd), f.completeLimits(cmd))
}

func (f *proxyFlags) checkServer(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch c := &f.config; {
	case c.TLSCert == "" && given("tls-cert"): // an unset shell variable must not turn TLS off
		return usagef("--tls-cert must not be empty")
	case c.TLSCert == "" && given("tls-key"):
		return usagef("--tls-key needs --tls-cert")
	case c.DrainDelay < 0:
		return usagef("--drain-delay must not be negative")
	case c.DrainDelay > 0 && given("drain-delay") && f.admin == "":
		return usagef("--drain-delay needs --admin, which serves /ready")
	}
	return nil
}

// completeLimits leaves unset the limits that were not given, since the cache
// treats those differently from any value.
func (f *proxyFlags) completeLimits(cmd *cobra.Command) (err error) {
	cache := &f.config.Cache
	// The last quarter is room for garbage between collections.
	cache.MaxBytes = int64(f.maxMemory - f.maxMemory/4)
	cache.MaxBodyBytes = min(int64(f.maxBody), cache.MaxBytes)
	if !cmd.Flags().Changed("timeout") {
		cache.Timeout = 0
	}
	if f.origin.MaxLoads > 0 {
		cache.Origin, err = corral.NewOrigin(f.origin)
	}
	return err
}

func (f *proxyFlags) completeAccessLog(cmd *cobra.Command) error {
	log := &f.config.AccessLog
	log.JSON = f.accessLogFormat == "json"
	switch {
	case !log.JSON && f.accessLogFormat != "text":
		return usagef("--access-log-format %q: want text or json", f.accessLogFormat)
	case f.accessLog == "" && cmd.Flags().Changed("access-log-format"):
		return usagef("--access-log-format needs --access-log")
	case f.accessLog == "-":
		log.Writer = cmd.OutOrStdout()
	default:
		log.Path = f.accessLog
	}
	return nil
}

func (f *proxyFlags) addresses() (public, admin *net.TCPAddr, err error) {
	if public, err = net.ResolveTCPAddr("tcp", f.listen); err != nil || f.listen == "" {
		return nil, nil, usagef("--listen %q: want an address of this machine, such as :8080 or 127.0.0.1:8080", f.listen)
	}
	if f.admin == "" {
		return public, nil, nil
	}
	if admin, err = net.ResolveTCPAddr("tcp", f.admin); err != nil {
		return nil, nil, usagef("--admin %q: want an address of this machine, such as 127.0.0.1:9090", f.admin)
	}
	if !admin.IP.IsLoopback() && f.config.AdminToken == "" {
		return nil, nil, usagef("--admin %s is not loopback: set $%s, or use 127.0.0.1:%d", f.admin, adminTokenVariable, admin.Port)
	}
	return public, admin, nil
}

func parseUpstreams(texts []string) ([]*url.URL, error) {
	var upstreams []*url.URL
	seen := map[string]bool{}
	for _, text := range texts {
		u, err := parseUpstream(text)
		if err != nil {
			return nil, err
		}
		root := strings.TrimSuffix(u.String(), "/")
		if seen[root] {
			return nil, usagef("--upstream gives %s twice", root)
		}
		seen[root] = true
		upstreams = append(upstreams, u)
	}
	return upstreams, nil
}

// parseUpstream never repeats text, which may hold a password.
func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, ",http"):
		return nil, usagef("--upstream takes one URL; repeat the flag for each")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, usagef("--upstream: want an http or https URL, such as http://127.0.0.1:3000")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, usagef("--upstream cannot have credentials, a query or a fragment")
	}
	return u, nil
}

// byteSize is a flag such as 64MiB.
type byteSize int64

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }
func (*byteSize) Type() string     { return "size" }

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("want a size such as 64MiB")
	}
	*b = byteSize(n)
	return nil
}
