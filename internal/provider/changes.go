package provider

import "sync"

// ChangeFeed is the channel behind a provider's Changes. Announce never blocks, and loses no hint.
type ChangeFeed struct {
	mu      sync.Mutex
	pending chan string
}

// NewChangeFeed returns a feed with nothing pending.
func NewChangeFeed() *ChangeFeed { return &ChangeFeed{pending: make(chan string, 1)} }

// Changes implements Provider.
func (f *ChangeFeed) Changes() <-chan string { return f.pending }

// Announce tells of a change in a cluster. If the last hint was for another
// cluster and has not been received yet, the two become one for AllClusters.
func (f *ChangeFeed) Announce(clusterID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case earlier := <-f.pending:
		if earlier != clusterID {
			clusterID = AllClusters
		}
	default:
	}
	f.pending <- clusterID
}
