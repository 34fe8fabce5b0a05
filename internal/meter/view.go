package meter

// View is what a node believes about its cluster.
type View struct {
	Self NodeID
	// Nodes is how many nodes share each limit: this one and the peers it hears.
	Nodes uint64
	// Members is more than Nodes when this node hears no majority. The others
	// may then be spending too, and have been since Cut.
	Members uint64
	Cut     Time
}

// Alone is the view of a node without peers.
func Alone(self NodeID) View { return View{Self: self, Nodes: 1, Members: 1} }

// Minority reports whether this side of a split gets only its part of a limit.
func (v *View) Minority() bool { return v.Members > v.Nodes }

// since is when a cell must have been born after to take more spending: a
// minority keeps what it spends apart from what all had spent.
func (v *View) since() Time {
	if v.Minority() {
		return v.Cut
	}
	return 0
}

// Room is how much more a limit admits, by what the node can be sure of.
type Room struct {
	// Total holds when the node knows of all spending.
	Total uint64
	// Share holds whatever the peers are doing, since all shares together fit.
	Share uint64
	// Late is the share rounded up, for when peers do not answer in time.
	Late uint64
}
