package history

import (
	"context"
	"math/rand/v2"

	"github.com/corral/corral/internal/replay"
)

type (
	loadKey struct{}
	callKey struct{}
)

// An observer is one cache's corral.Observer. It learns when the cache stops waiting
// for each load, and has the seed settle what the cache would leave to chance.
type observer struct {
	*history
	name string
}

func (o observer) StartLoad(ctx context.Context, _ string, _ int, background bool) (context.Context, func(error)) {
	l := &load{span: span{to: never}, announced: o.now(), background: background, queried: never, judged: never}
	return context.WithValue(ctx, loadKey{}, l), func(err error) { l.judged, l.verdict = o.now(), err }
}

// StartWait has the callers whom one event answers go on one at a time.
func (o observer) StartWait(ctx context.Context, _ string, _ int) func(error) {
	client := ctx.Value(callKey{}).(*call).client
	return func(error) { o.awaitTurn(client) }
}

// Script is how the engine asks for its draws and turns.
func (o observer) Script() replay.Script {
	if !o.sequenced() {
		return replay.Script{Random: rand.Uint64}
	}
	// Draws at one instant are equal. Two for one key are never made at the same instant.
	return replay.Script{Random: func() uint64 { return o.idOf(o.name) }, AwaitTurn: o.awaitTurn}
}

func (o observer) awaitTurn(what string) {
	if o.sequenced() {
		o.sleep(0, o.name+" "+what)
	}
}
