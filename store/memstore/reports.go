package memstore

import (
	"bytes"
	"context"
	"time"

	"github.com/corral/corral/store"
)

// reports holds what all caches have reported lately.
type reports struct {
	kept []report // oldest first
	last uint64
	// allWantedUntil is the end of the request for every cache's reports.
	allWantedUntil time.Time
}

type report struct {
	position uint64
	ends     time.Time
	data     []byte
}

func (r *reports) trim() {
	for len(r.kept) > store.MaxReports || len(r.kept) > 0 && time.Now().After(r.kept[0].ends) {
		r.kept[0], r.kept = report{}, r.kept[1:]
	}
}

// RequestReports implements store.ReportSource.
func (s *Store) RequestReports(_ context.Context, names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	until := time.Now().Add(store.RequestLife)
	if len(names) == 0 {
		s.reports.allWantedUntil = until
	}
	for _, name := range names {
		s.spaceLocked(name).wantedUntil = until
	}
	for _, space := range s.spaces {
		for _, ses := range space.sessions {
			ses.signalRequestLocked()
		}
	}
	return nil
}

// Reports implements store.ReportSource.
func (s *Store) Reports(_ context.Context, after uint64) (reports [][]byte, last uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports.trim()
	for _, r := range s.reports.kept {
		if r.position > after {
			reports, last = append(reports, r.data), r.position
		}
	}
	return reports, last, nil
}

func (s *session) signalRequestLocked() {
	if s.wantedLocked() && len(s.requested) == 0 {
		s.requested <- struct{}{}
	}
}

func (s *session) wantedLocked() bool {
	return time.Until(s.space.wantedUntil) > 0 || time.Until(s.store.reports.allWantedUntil) > 0
}

func (s *session) ReportsWanted() bool {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.wantedLocked()
}

func (s *session) ReportsRequested() <-chan struct{} { return s.requested }

func (s *session) Report(data []byte) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	r := &s.store.reports
	r.last++
	r.kept = append(r.kept, report{r.last, time.Now().Add(store.ReportLife), bytes.Clone(data)})
	r.trim()
}
