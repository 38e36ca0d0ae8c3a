package auth

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestReportedExpiry(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 300_000_000, time.FixedZone("east", 3600))
	for limit, want := range map[time.Time]string{
		{}:                        "11:05:00",
		now.Add(15 * time.Minute): "11:14:00",
		now.Add(3 * time.Minute):  "11:02:15",
		now.Add(4 * time.Second):  "11:00:03",
	} {
		if got, err := reportedExpiry(limit, now); err != nil ||
			got.Format(time.RFC3339Nano) != "2030-01-01T"+want+"Z" {
			t.Errorf("limit %s: got %s, %v; want %s", limit, got, err, want)
		}
	}
}

func TestReportedExpiryIsBetweenNowAndTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		now := time.Unix(1_900_000_000, random.Int64N(1e9))
		life := time.Duration(random.Int64N(1<<random.IntN(45))) - time.Second
		got, err := reportedExpiry(now.Add(life), now)
		if err != nil && life > 2*time.Second || err == nil && (!got.After(now) || !got.Before(now.Add(life))) {
			t.Fatalf("now %s, life %s: got %s, %v", now, life, got, err)
		}
	}
}
