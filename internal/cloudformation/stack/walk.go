package stack

// walk visits each node once those that it waits for have been visited without
// error, as many at a time as that allows, and returns when no more can start.
// Edges to what is not a node are ignored. If nothing failed and only a cycle
// is left, it is entered at its first node. The result is the gravest error.
func walk(nodes []string, waitsFor map[string][]string, visit func(node string) error) error {
	waiting := make(map[string]int, len(nodes)) // of the nodes not yet started
	followers := map[string][]string{}
	for _, node := range nodes {
		waiting[node] = 0
	}
	for _, node := range nodes {
		for _, other := range waitsFor[node] {
			if _, isNode := waiting[other]; isNode && other != node {
				waiting[node]++
				followers[other] = append(followers[other], node)
			}
		}
	}
	type outcome struct {
		node string
		err  error
	}
	outcomes, running := make(chan outcome), 0
	start := func(node string) {
		delete(waiting, node)
		running++
		go func() { outcomes <- outcome{node, visit(node)} }()
	}
	for _, node := range nodes {
		if waiting[node] == 0 {
			start(node)
		}
	}
	var err error
	for next := 0; running > 0 || err == nil && len(waiting) > 0; {
		for ; running == 0; next++ {
			if _, isLeft := waiting[nodes[next]]; isLeft {
				start(nodes[next])
			}
		}
		done := <-outcomes
		running--
		if done.err != nil {
			err = graver(err, done.err)
			continue
		}
		for _, follower := range followers[done.node] {
			if left, isLeft := waiting[follower]; left == 1 {
				start(follower)
			} else if isLeft {
				waiting[follower]--
			}
		}
	}
	return err
}
