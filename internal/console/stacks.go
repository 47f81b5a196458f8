package console

import "github.com/muster-hpc/muster/internal/api/client"

func (v visit) stacks() (page, error) {
	list, err := ask(v, client.ListAllStacks, client.Empty{})
	return page{title: "Stacks", section: sectionStacks, body: stacksPage(v, list.Stacks)}, err
}

func (v visit) stack() (page, error) {
	request := client.StackRequest{Stack: v.request.PathValue("stack")}
	detail, err := ask(v, client.GetStack, request)
	if err != nil {
		return page{}, err
	}
	list, err := ask(v, client.ListStackEvents, request)
	p := page{title: detail.Name, section: sectionStacks, body: stackPage(v, detail, list.Events)}
	if !detail.Status.Busy() {
		p.refresh = slowRefresh
	}
	return p, err
}
