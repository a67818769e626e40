package redisstore

import (
	"crypto/sha1" // Redis names scripts by SHA-1
	_ "embed"
	"encoding/hex"

	"github.com/redis/rueidis"
)

var (
	//go:embed read.lua
	readSource string
	//go:embed record.lua
	recordSource string
	//go:embed shortcuts.lua
	shortcutsSource string
	//go:embed main.lua
	mainSource string
	//go:embed log.lua
	logSource string
	//go:embed beat.lua
	beatSource string
	//go:embed recent.lua
	recentSource string

	recordScript = newScript(readSource + recordSource + shortcutsSource + mainSource)
	logScript    = newScript(logSource)
	beatScript   = newScript(beatSource)
	recentScript = newScript(recentSource)
)

// A script builds commands that can share a pipeline with others, which
// rueidis.Lua's cannot.
type script struct{ source, sha string }

func newScript(source string) script {
	sum := sha1.Sum([]byte(source))
	return script{source, hex.EncodeToString(sum[:])}
}

func (s script) command(b rueidis.Builder, withSource bool, keys, args []string) rueidis.Completed {
	if withSource {
		return b.Eval().Script(s.source).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
	}
	return b.Evalsha().Sha1(s.sha).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
}

// clockCommand runs the record script on key with no operation. It returns the time.
func clockCommand(b rueidis.Builder, withSource bool, key string) rueidis.Completed {
	return recordScript.command(b, withSource, []string{key}, []string{"apply"})
}

// eval runs a script on one key.
func (s *Store) eval(sc script, key string, args ...string) ([]rueidis.RedisMessage, error) {
	conn, err := s.link.current()
	if err != nil {
		return nil, err
	}
	replies := conn.exchange(func(withSource bool) rueidis.Commands {
		return rueidis.Commands{sc.command(conn.B(), withSource, []string{key}, args)}
	})
	reply, err := replies[0].ToArray()
	return reply, s.link.judge(conn, key, err)
}
