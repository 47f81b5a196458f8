package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// remeasureAfter spares a disk that stays low, as measuring looks at every file.
const remeasureAfter = 5 * time.Minute

// diskHolders is what took most of the disk when it was last measured, which is done only while room is short.
type diskHolders struct {
	at time.Time
	// wasFull has the disk measured again if it fills after it was low.
	wasFull bool
	items   []*client.StorageItem
}

func (s *server) addDiskHolders(context.Context) error {
	s.addChore(chore{failure: "cannot measure what holds the disk", every: time.Second, turn: s.measureHolders})
	return nil
}

func (s *server) measureHolders(ctx context.Context) error {
	isFull := s.problems.Has("", control.CodeDiskFull)
	if !isFull && !s.problems.Has("", codeDiskLow) {
		s.holders.Store(nil)
		return nil
	}
	if last := s.holders.Load(); last != nil && last.wasFull == isFull && time.Since(last.at) < remeasureAfter {
		return nil
	}
	items, err := s.inventory.View().List(ctx, true)
	items = slices.DeleteFunc(items, func(item *client.StorageItem) bool { return item.Bytes == nil || item.ID == "images" })
	slices.SortFunc(items, func(a, b *client.StorageItem) int { return cmp.Compare(*b.Bytes, *a.Bytes) })
	s.holders.Store(&diskHolders{at: time.Now(), wasFull: isFull, items: items[:min(len(items), 3)]})
	return err
}

// largestItems returns none until they have been measured.
func (s *server) largestItems() []*client.StorageItem {
	return cmp.Or(s.holders.Load(), &diskHolders{}).items
}

// describeHolders returns a sentence with a space before it, or "".
func (s *server) describeHolders() string {
	var phrases []string
	for _, item := range s.largestItems() {
		phrase := fmt.Sprintf("%s, %s", item.ID, humanize.IBytes(uint64(*item.Bytes)))
		if item.Kind == client.StorageHome {
			phrase = fmt.Sprintf("/home of the %s, %s", item.Owner, humanize.IBytes(uint64(*item.Bytes)))
		}
		if len(item.Holders) > 0 {
			phrase += fmt.Sprintf(" (%s)", item.Holders[0])
		}
		phrases = append(phrases, phrase)
	}
	if len(phrases) == 0 {
		return ""
	}
	return " Of Muster's data the largest are: " + strings.Join(phrases, "; ") + "."
}

// userName goes by the accounts that every instance has.
func (s *server) userName(uid int) string {
	for _, user := range s.hostUsers.Roster().Accounts.Users {
		if int(user.UID) == uid {
			return user.Name
		}
	}
	return cmp.Or(map[int]string{0: "root", 1000: unixuser.Default}[uid], "uid "+strconv.Itoa(uid))
}
